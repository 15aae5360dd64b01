---
base_seed_folder: /run/provisioner-seed
base_image_is_fresh: false
