"""A trained model: its file format, its datasets, its predictions and their scores."""

from pdelta.model.dataset import Dataset
from pdelta.model.model import Model

__all__ = ["Dataset", "Model"]
