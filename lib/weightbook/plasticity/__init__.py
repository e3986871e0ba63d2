from .config import *
from .world import World
