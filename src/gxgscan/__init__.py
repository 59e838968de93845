"""Find genes and SNPs that act together on a trait."""
