"""Draw the README's picture from the demo's results: python docs/demo_picture.py demo"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import gxgscan as gx

result = gx.load(sys.argv[1])
figure = Figure(figsize=(10.2, 3.6), layout="constrained")
network, grid, risk = figure.subplots(1, 3, width_ratios=[4.6, 2.2, 2.0])
gx.plot.network(result, network)
gx.plot.grid(result, grid)
gx.plot.risk(result, risk)
figure.get_layout_engine().set(wspace=0.05, h_pad=0.1, w_pad=0.1)
figure.savefig(Path(__file__).with_name("demo.png"), dpi=150)
