import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;

/** Prints what a Hive JDBC driver sees, one "name=value" a line. Arguments: a URL and an endless query. */
public class JdbcProbe {
  public static void main(String[] arguments) throws Exception {
    Class.forName("org.apache.hive.jdbc.HiveDriver");
    try (Connection connection = DriverManager.getConnection(arguments[0]);
        Statement statement = connection.createStatement()) {
      statement.execute(
          "CREATE TABLE parent (id int COMMENT 'key', price decimal(7,2), code char(3),"
              + " CONSTRAINT parent_key PRIMARY KEY (id) DISABLE NOVALIDATE) STORED AS ORC");
      statement.execute(
          "CREATE TABLE child (parent_id int, CONSTRAINT to_parent FOREIGN KEY (parent_id)"
              + " REFERENCES parent (id) DISABLE NOVALIDATE) PARTITIONED BY (day date)");
      statement.execute("CREATE VIEW cheap AS SELECT id FROM parent");
      String insert = "INSERT INTO parent VALUES (1, 1.5, 'a'), (2, NULL, NULL)";
      print("modified", statement.executeUpdate(insert));
      ResultSet rows = statement.executeQuery("SELECT * FROM parent ORDER BY id");
      ResultSetMetaData columns = rows.getMetaData();
      print("price", List.of(columns.getColumnName(2), columns.getPrecision(2), columns.getScale(2)));
      print("rows", rows, 1, 2, 3);
      String values = "SELECT true, 1Y, 2S, 3L, cast(1.1 AS float), date '2020-01-02',"
          + " timestamp '2020-01-02 03:04:05.5', array(1, 2), NULL";
      print("values", statement.executeQuery(values), 1, 2, 3, 4, 5, 6, 7, 8, 9);
      probeMetadata(connection);
      probeScrolling(connection);
      printFailure("missing", () -> statement.execute("SELECT * FROM missing"));
      probeCancel(connection, arguments[1]);
      print("valid", connection.isValid(10));
    }
  }

  static void probeMetadata(Connection connection) throws SQLException {
    DatabaseMetaData metadata = connection.getMetaData();
    String schema = connection.getSchema();
    print("product", metadata.getDatabaseProductName() + " " + metadata.getDatabaseMajorVersion());
    print("catalogs", metadata.getCatalogs(), 1);
    print("schemas", metadata.getSchemas(null, "def%"), 1);
    print("tables", metadata.getTables(null, schema, "%", new String[] {"TABLE"}), 3, 4);
    print("views", metadata.getTables(null, schema, null, new String[] {"VIEW"}), 3, 4);
    print("columns", metadata.getColumns(null, schema, "parent", "%"), 4, 5, 6, 7, 9, 12, 17, 18);
    print("partition_columns", metadata.getColumns(null, schema, "child", "d_y"), 4, 6, 17);
    print("functions", metadata.getFunctions(null, null, "explod_"), 3, 5);
    print("primary_keys", metadata.getPrimaryKeys(null, schema, "parent"), 3, 4, 5, 6);
    ResultSet references = metadata.getCrossReference(null, schema, "parent", null, schema, "child");
    print("foreign_keys", references, 3, 4, 7, 8, 9, 12, 13);
    // A database browser asks these of every table, and reads a definition as the rows of one column.
    int indexes = count(metadata.getIndexInfo(null, schema, "parent", false, true));
    int imported = count(metadata.getImportedKeys(null, schema, "parent"));
    print("browsed", indexes + " " + imported + " " + count(metadata.getProcedures(null, schema, "%")));
    print("definition", connection.createStatement().executeQuery("SHOW CREATE TABLE cheap"), 1);
    print("table_types", metadata.getTableTypes(), 1);
    print("types", metadata.getTypeInfo(), 1, 2);
  }

  static int count(ResultSet rows) throws SQLException {
    int count = 0;
    while (rows != null && rows.next()) {
      count++;
    }
    return count;
  }

  static void probeScrolling(Connection connection) throws SQLException {
    Statement statement = connection.createStatement(ResultSet.TYPE_SCROLL_INSENSITIVE, ResultSet.CONCUR_READ_ONLY);
    statement.setFetchSize(1);
    ResultSet rows = statement.executeQuery("SELECT id FROM parent ORDER BY id");
    rows.next();
    rows.beforeFirst();
    print("scrolled", rows, 1);
  }

  static void probeCancel(Connection connection, String endless) throws Exception {
    Statement statement = connection.createStatement();
    Thread runner = new Thread(() -> printFailure("cancelled", () -> statement.execute(endless)));
    runner.start();
    // Cancelling has no effect until the driver has a handle.
    while (runner.isAlive()) {
      runner.join(500);
      statement.cancel();
    }
    Statement limited = connection.createStatement();
    limited.setQueryTimeout(1);
    printFailure("timed_out", () -> limited.execute(endless));
  }

  interface Action {
    void run() throws SQLException;
  }

  static void printFailure(String name, Action action) {
    try {
      action.run();
    } catch (SQLException error) {
      print(name, error.getClass().getSimpleName() + " " + error.getSQLState() + " " + error.getErrorCode());
    }
  }

  static void print(String name, ResultSet rows, int... columns) throws SQLException {
    List<String> lines = new ArrayList<>();
    while (rows.next()) {
      List<String> cells = new ArrayList<>();
      for (int column : columns) {
        cells.add(String.valueOf(rows.getObject(column)));
      }
      lines.add(String.join(",", cells));
    }
    print(name, String.join(";", lines));
  }

  static void print(String name, Object value) {
    System.out.println(name + "=" + value);
  }
}
