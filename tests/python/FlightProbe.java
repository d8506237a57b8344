import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.StringJoiner;

/** Prints what the Flight SQL JDBC driver sees, one "name=value" a line. Its argument is a URL. */
public class FlightProbe {
  public static void main(String[] arguments) throws Exception {
    try (Connection connection = DriverManager.getConnection(arguments[0]);
        Statement statement = connection.createStatement()) {
      statement.execute("CREATE TABLE probed (id int, name string, price decimal(7,2), day date)");
      String values = "(1, 'it\\'s', 1.5, '2020-01-02'), (2, NULL, NULL, NULL)";
      System.out.println("inserted=" + statement.executeUpdate("INSERT INTO probed VALUES " + values));
      String query = "SELECT * FROM probed WHERE name = ? AND price = CAST(? AS decimal(7,2))";
      try (PreparedStatement prepared = connection.prepareStatement(query)) {
        prepared.setString(1, "it's");
        prepared.setBigDecimal(2, new BigDecimal("1.50"));
        print("rows", prepared.executeQuery(), 1, 2, 3, 4);
      }
      print("database", statement.executeQuery("SELECT current_database()"), 1);
      print("tables", connection.getMetaData().getTables(null, "sales", "%", null), 3, 4);
      print("columns", connection.getMetaData().getColumns(null, "sales", "probed", "%"), 4);
    }
  }

  private static void print(String name, ResultSet rows, int... columns) throws SQLException {
    StringJoiner lines = new StringJoiner(";");
    while (rows.next()) {
      StringJoiner cells = new StringJoiner(",");
      for (int column : columns) {
        cells.add(rows.getString(column));
      }
      lines.add(cells.toString());
    }
    rows.close();
    System.out.println(name + "=" + lines);
  }
}
