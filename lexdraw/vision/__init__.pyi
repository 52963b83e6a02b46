from .embedder import SEARCH_MODEL as SEARCH_MODEL
from .embedder import Embedder as Embedder
from .index import IndexedPhotos as IndexedPhotos
from .index import index_photos as index_photos
from .recogniser import PhotoLabels as PhotoLabels
from .recogniser import Recogniser as Recogniser
from .search import Matches as Matches
from .search import best_photos as best_photos
