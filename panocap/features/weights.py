"""Which weights a recipe names. It stands apart so that downloading them needs no PyTorch."""

from panocap.config.schema import Recipe
from panocap.runtime.errors import PanocapError

TORCHVISION = "torchvision/"


def overview_of(recipe: Recipe) -> Recipe:
    """The recipe in which the overview's network is the backbone."""
    return recipe.model_copy(update={"backbone": recipe.overview, "weights": None, "settings": {}})


def weights_of(recipe: Recipe) -> str:
    """The name of a pretrained backbone's weights, for `locate`."""
    if recipe.weights or not recipe.backbone.startswith(TORCHVISION):
        return recipe.weights or recipe.backbone
    from torchvision.models import get_model_weights

    try:
        # The first recipe, as in the paper. Newer ones give much sparser maps.
        return get_model_weights(recipe.backbone.removeprefix(TORCHVISION))["IMAGENET1K_V1"].url
    except (ValueError, KeyError):
        raise PanocapError(f"torchvision has no {recipe.backbone}. Correct the backbone.") from None
