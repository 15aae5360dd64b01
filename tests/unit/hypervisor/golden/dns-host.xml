<host ip="10.5.0.20"><hostname>worker1.test1.k8s.internal</hostname></host>
