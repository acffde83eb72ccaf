"""The physical SO-101: six Feetech STS3215 servos on one serial bus."""
