"""Daily bias adjustment and downscaling."""
