"""All compiled code. It sees arrays and numbers, never genes or files."""
