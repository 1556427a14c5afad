"""Find a hidden tumour in laparoscopic video from a segmented CT. For research, not clinical use."""
