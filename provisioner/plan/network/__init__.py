"""Decisions about subnets, addresses, exposed ports and bridges."""
