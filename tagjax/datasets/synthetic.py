"""A seeded generator of synthetic recipes, for the demo and the tests."""

import random

from tagjax.data.dataset import Dataset

# For each cuisine: its common ingredients, and the defining ingredients of each dish.
_CUISINES = {
    "italian": (
        "garlic, olive oil, basil, oregano, parmesan, tomato, capers",
        {
            "risotto": "rice, butter, white wine, stock",
            "lasagne": "pasta, ricotta, tomato, baked",
            "pizza": "flour, yeast, mozzarella, baked",
            "minestrone": "beans, celery, carrot, soup",
            "pesto linguine": "pasta, pine nuts, basil, quick",
        },
    ),
    "mexican": (
        "lime, coriander, chilli, cumin, onion, avocado, chipotle",
        {
            "tacos": "tortilla, salsa, cabbage, quick",
            "enchiladas": "tortilla, cheddar, tomato, baked",
            "burrito bowl": "rice, black beans, corn, salsa",
            "pozole": "hominy, radish, stock, soup",
        },
    ),
    "indian": (
        "cumin, turmeric, ginger, garam masala, onion, chilli, ghee",
        {
            "dal": "lentils, mustard seeds, curry leaves, soup",
            "biryani": "rice, saffron, cardamom, yoghurt",
            "korma": "cream, cashews, cardamom, curry",
            "tikka": "yoghurt, paprika, lemon, grilled",
        },
    ),
    "japanese": (
        "soy sauce, mirin, ginger, sesame, spring onion, nori, sake",
        {
            "ramen": "noodles, miso, egg, soup",
            "teriyaki": "rice, sugar, broccoli, grilled",
            "tempura": "flour, daikon, sweet potato, fried",
            "sushi": "rice, rice vinegar, wasabi, cucumber",
        },
    ),
    "thai": (
        "lime, chilli, lemongrass, fish sauce, coriander, garlic, palm sugar",
        {
            "green curry": "coconut milk, thai basil, bamboo shoots, curry",
            "pad thai": "noodles, peanuts, tamarind, fried",
            "tom yum": "galangal, lime leaves, stock, soup",
            "larb": "mint, shallot, lettuce, salad",
        },
    ),
    "french": (
        "butter, thyme, shallot, white wine, parsley, dijon mustard, bay leaf",
        {
            "quiche": "pastry, egg, cream, baked",
            "gratin": "potato, gruyère, cream, baked",
            "ragout": "red wine, carrot, stock, slow-cooked",
            "crêpes": "flour, milk, egg, quick",
        },
    ),
    "lebanese": (
        "lemon, olive oil, parsley, sumac, garlic, mint, pomegranate",
        {
            "shawarma": "flatbread, tahini, pickles, grilled",
            "tabbouleh": "bulgur, tomato, cucumber, salad",
            "hummus bowl": "chickpeas, tahini, paprika, quick",
            "mujaddara": "lentils, rice, onion, slow-cooked",
        },
    ),
}
_MEAT = {"chicken", "beef", "lamb", "pork", "prawn", "salmon"}
_MAIN_INGREDIENTS = [
    *sorted(_MEAT),
    "tofu",
    "mushroom",
    "aubergine",
    "spinach",
    "cauliflower",
    "pumpkin",
]
_DAIRY_AND_EGG = {
    "butter",
    "parmesan",
    "ricotta",
    "mozzarella",
    "cheddar",
    "ghee",
    "yoghurt",
    "cream",
}
_DAIRY_AND_EGG |= {"egg", "gruyère", "milk"}
_GLUTEN = {"pasta", "flour", "noodles", "pastry", "flatbread", "bulgur", "soy sauce"}
_STYLES = ["Easy", "Weeknight", "Classic", "Rustic", "Festive", "Hearty", "Light", "Homemade"]


def sample(items: int = 2_000, seed: int = 0) -> Dataset:
    """Generate recipes with a title, a cuisine as the label, and ingredient and diet tags.

    Each dish has fixed ingredients, its cuisine adds two to four more, and the ingredients
    determine the diet tags.

    Args:
        items: the number of recipes.
        seed: the random seed. Equal seeds give equal data sets.

    Returns:
        A Dataset with the ids "recipe-1", "recipe-2" and so on.
    """
    rng = random.Random(seed)
    titles, labels, tags = zip(*(_generate_recipe(rng) for _ in range(items)), strict=True)
    ids = [f"recipe-{number}" for number in range(1, items + 1)]
    return Dataset.from_lists(tags, ids, titles=titles, labels=labels, name="synthetic recipes")


def _generate_recipe(rng: random.Random) -> tuple[str, str, list[str]]:
    cuisine = rng.choice(list(_CUISINES))
    common_ingredients, dishes = _CUISINES[cuisine]
    dish, main = rng.choice(list(dishes)), rng.choice(_MAIN_INGREDIENTS)
    extras = rng.sample(common_ingredients.split(", "), rng.randint(2, 4))
    ingredients = [main, *dishes[dish].split(", "), *extras]
    ingredient_set = set(ingredients)
    meatless = not ingredient_set & (_MEAT | {"fish sauce"})
    diets = {
        "vegetarian": meatless,
        "vegan": meatless and not ingredient_set & _DAIRY_AND_EGG,
        "gluten-free": not ingredient_set & _GLUTEN,
        "spicy": bool(ingredient_set & {"chilli", "chipotle", "wasabi"}),
    }
    # Tags are dropped at random to simulate incomplete annotation.
    tags = [tag for tag in ingredients if rng.random() < 0.9]
    tags += [diet for diet, applies in diets.items() if applies and rng.random() < 0.7]
    return f"{rng.choice(_STYLES)} {main} {dish} with {extras[0]}", cuisine, tags
