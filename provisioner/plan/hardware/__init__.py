"""Decisions about firmware, TPMs and PCI devices."""
