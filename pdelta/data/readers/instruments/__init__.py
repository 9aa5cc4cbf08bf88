"""The text formats of instruments, each recognised by its signature."""
