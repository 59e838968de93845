"""Error rates measured by simulation, against pass marks. Run it as `python -m verification`."""
