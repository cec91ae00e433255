"""The Model Context Protocol, through which an agent asks what the command line answers."""
