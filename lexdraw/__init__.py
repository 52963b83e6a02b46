"""Words to pictures (`lexdraw.draw`) and pictures to word meaning (`lexdraw.entail`), on JAX."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
