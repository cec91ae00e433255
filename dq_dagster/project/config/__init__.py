"""The settings that users write, read and checked."""
