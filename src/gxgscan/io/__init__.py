"""Readers of genotypes, traits, genes and scores."""
