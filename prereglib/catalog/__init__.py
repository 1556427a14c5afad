"""From anatomy, through elastic simulation and PCA, to the organ model."""
