"""Tools: papers."""
