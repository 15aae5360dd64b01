---
base_seed_folder: /run/provisioner-seed
base_grub_folder: /boot/grub
base_image_is_fresh: false
