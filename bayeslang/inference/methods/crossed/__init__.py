"""Large crossed Gaussian effects, whose precision matrix fills in too far to factorise often."""
