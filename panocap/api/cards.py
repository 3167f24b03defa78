"""A result as a card of the viewer."""

from PIL import Image

from panocap.api.result import Result
from panocap.data.user_images import load
from panocap.report.viewer import Card, Failure, caption_card


def as_card(result: Result) -> Card | Failure:
    path = str(result.path)
    picture = result.error or load(path)[1]
    if not isinstance(picture, Image.Image):
        return Failure(path, str(picture))
    texts, weights = [word.text for word in result.words], [word.weights for word in result.words]
    return caption_card(path, picture, result.regions, texts, weights)
