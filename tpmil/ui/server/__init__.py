"""What the app adds to Streamlit's server: routes and the access check."""
