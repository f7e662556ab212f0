"""The console's users, authentication, authorization and security middleware."""
