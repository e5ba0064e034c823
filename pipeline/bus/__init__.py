"""How the processes of one hub find and talk to each other."""
