"""The data that plans are made from: records, what was seen on the host, and the names of objects."""
