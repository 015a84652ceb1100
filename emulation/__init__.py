"""The lab: its description, images, containers and links, and the calls that drive it."""
