"""What a competent user would write without kneetune. Their training code shares nothing with it."""
