"""An SO-101 on a pty: the servos' protocol and registers, in front of the MuJoCo arm."""
