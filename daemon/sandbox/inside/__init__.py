"""The fork server and the supervisors that it forks. Only the standard library is at hand here."""
