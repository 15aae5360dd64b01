---
argument_specs:
  main:
    short_description: Put the unpacked backup in place of a stopped etcd's data
    options:
      etcd_restore_folder: &folder {description: etcd's data folder., type: str}
  unpack:
    short_description: Make a member's data from the backup that the host has sent
    options:
      etcd_restore_folder: *folder
      etcd_restore_members: {description: The value of etcd's --initial-cluster., type: str, required: true}
      etcd_restore_token: {description: A name that no earlier etcd of this cluster had., type: str, required: true}
      etcd_restore_bump: {description: How far the revision jumps ahead., type: str, required: true}
