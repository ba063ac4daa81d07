from edgecrack.training.settings import read_recipe as read_recipe
