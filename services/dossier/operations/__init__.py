"""What an operator runs beside the services: the engine, model downloads and the doctor."""
