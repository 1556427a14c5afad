"""An organ's mask in one picture, from a few clicks or colour patches."""
