"""The mean of weights that were trained on from one another, which often beats each of them."""

import argparse
from pathlib import Path

from vs_diffuseslide.media.destination import check_destination
from vs_diffuseslide.models.mivid.weights import load_motion_network, save_weights

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("weights", type=Path, nargs="+")
parser.add_argument("--out", type=Path, required=True)
args = parser.parse_args()
check_destination(args.out, args.weights, overwrite=False)
networks = [load_motion_network(path) for path in args.weights]
states = [network.state_dict() for network in networks]
mean = max(networks, key=lambda network: network.chance_matches)
mean.load_state_dict({name: sum(each[name] for each in states) / len(states) for name in states[0]})
save_weights(mean, args.out)
