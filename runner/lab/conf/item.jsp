<%@ page session="false" import="java.sql.*,javax.naming.InitialContext,javax.sql.DataSource" %>
<%
DataSource pool = (DataSource) new InitialContext().lookup("java:comp/env/jdbc/lab");
try (Connection connection = pool.getConnection();
     Statement statement = connection.createStatement();
     ResultSet rows = statement.executeQuery("select name from items where id = 1")) {
    rows.next();
    out.print(rows.getString(1));
}
%>
