"""The experiments of the SDML and LDM papers, rerun and set beside the published numbers."""

from nearwise._reproduce.runner import EXPERIMENTS, reproduce

__all__ = ["EXPERIMENTS", "reproduce"]
