"""Native nodes: a container, booted from the VM's own disk, runs in place of the VM's kernel.

libvirt starts `emulator`, which asks `daemon` for a `supervisor`. That runs the real QEMU with its CPU
parked, listens in on libvirt's orders to it, and carries them out on the container.

The package runs from a copy that outlives the checkout, so it imports nothing else of the lab.
"""
