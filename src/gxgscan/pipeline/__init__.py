"""From files to a result, as one short recipe."""
