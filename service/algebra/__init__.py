"""What the commands and routes `layout` and `swizzle` share."""
