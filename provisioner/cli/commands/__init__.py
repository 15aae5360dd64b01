"""The commands, in modules by job. Importing a module adds its commands to the program."""
