"""What libvirt tells of a host's firmware, TPM emulator and PCI devices."""
