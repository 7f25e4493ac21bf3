from annotation.interchange.commands import ToolImportCommand


class Command(ToolImportCommand):
    help = "Import a query set or judgment list of OpenSearch's Search Relevance Workbench."
    importer = "annotation.interchange.importing.import_workbench_file"
