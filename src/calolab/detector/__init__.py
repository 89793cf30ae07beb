"""Materials, optical tables and stacks of layers; writes GDML."""

from calolab.detector.gdml import MARGIN, to_gdml
from calolab.detector.layers import Layer
from calolab.detector.materials import Material
from calolab.detector.optics import tabulated
from calolab.detector.stack import Detector, Placed

__all__ = ["MARGIN", "Detector", "Layer", "Material", "Placed", "tabulated", "to_gdml"]
