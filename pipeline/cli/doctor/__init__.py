"""The checks behind `streamhub doctor`. They change no setting, and leave a running hub alone."""
