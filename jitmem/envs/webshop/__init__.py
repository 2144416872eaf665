"""WebShop: buying a product that meets an instruction, in a text version of an online shop."""
