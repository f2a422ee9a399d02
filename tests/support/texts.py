"""Small generated corpora that a tiny model can learn."""

import json
import random

GOOD = ["great", "fine", "lovely", "superb"]
BAD = ["terrible", "dull", "awful", "weak"]
FILMS = ["film", "movie", "plot", "cast", "score", "ending"]
GADGETS = ["phone", "camera", "battery", "screen"]
FILLER = ["the", "this", "was", "is", "really", "quite", "very", "and", "it", "a"]
WEATHER = ["rain", "wind", "snow", "north", "coast", "storm", "cloud", "tomorrow", "cold", "front"]
RECIPES = ["stir", "onion", "butter", "salt", "oven", "flour", "boil", "pan", "minutes", "add"]
OTHER = ["who", "likes", "what", "does", "like", "yes", "no", "maybe", "cafe", ".", ",", "?"]
WORDS = [*GOOD, *BAD, *FILMS, *GADGETS, *FILLER, *WEATHER, *RECIPES, *OTHER]


def reviews(count, seed, subjects=FILMS):
    """Rows sorted by label, as many real files are."""
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        positive = number >= count / 2
        words = [*rng.choices(FILLER, k=rng.randint(3, 8)), rng.choice(subjects)]
        words.insert(rng.randrange(len(words)), rng.choice(GOOD if positive else BAD))
        rows.append({"text": " ".join(words), "label": "positive" if positive else "negative"})
    return rows


def prose(count, seed, words):
    rng = random.Random(seed)
    return [{"text": " ".join(rng.choices(words, k=rng.randint(5, 10)))} for _ in range(count)]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return str(path)
