"""The parts of compare.py. None may import torch: a child's peak memory starts from that of its parent."""
