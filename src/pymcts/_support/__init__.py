"""What every package may use. All its modules are part of its inside interface."""
