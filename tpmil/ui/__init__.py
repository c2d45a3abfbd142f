"""Components, routes and access checks of the app."""
